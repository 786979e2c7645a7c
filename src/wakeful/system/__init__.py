"""What wakeful needs of the operating system: the time, threads and processes."""
