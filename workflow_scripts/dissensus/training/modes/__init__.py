"""One module per mode, each with the `build_tasks` that its `ModeSpec` names."""
