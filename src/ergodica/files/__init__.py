"""Reading tables and corpora from files, and working on their columns in bounded memory."""
