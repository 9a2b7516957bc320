"""The path under which the first release documented, and pickled, `TopicFit`."""
