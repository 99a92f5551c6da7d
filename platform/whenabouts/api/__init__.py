"""The functions behind the commands, where they join data, cluster and tracking."""
