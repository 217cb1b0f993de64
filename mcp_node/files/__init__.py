"""`send_files`: mail that brings files with it.

The sender copies the files into its outbox and holds the letter back. It hands the copy to the
recipient's device one piece at a time, as calls, whose reply says how much that device has. So
at most one piece is ever ahead of other mail, and a transfer goes on where it broke off. Once
the files are there, the letter follows as ordinary mail.
"""
