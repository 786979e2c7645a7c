"""The ways to reach a person: webhooks, Apprise URLs and files."""
