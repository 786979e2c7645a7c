"""`/api/v1`: each route parses, calls the scheduler, and gives the JSON that the command line would."""
