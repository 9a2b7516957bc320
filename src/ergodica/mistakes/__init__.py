"""What turns an ordinary mistake in a public call into a refusal that gives its cure."""
