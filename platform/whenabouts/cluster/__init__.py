"""The only place that imports Ray and Optuna.

A local Ray's switches are read as Ray is imported. So import the other modules here inside `start.connected`.
"""
