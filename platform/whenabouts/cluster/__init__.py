"""Ray: starting or joining a cluster, its resources, jobs, Train workers and extraction.

A local Ray's switches are read as Ray is imported. So import the other modules here inside `start.connected`.
"""
