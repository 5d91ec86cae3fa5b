"""What people look at: the first records, the profile, and the counts of each file."""
