# These two are projects with settings of their own: run pytest inside each.
collect_ignore = ["hip_repo", "own_conftest"]
