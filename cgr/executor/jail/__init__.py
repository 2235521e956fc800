"""The code that runs on the far side: in the fork server and its children. It imports the standard library alone."""
