"""Chat, e-mail and the other services that Apprise reaches."""
