"""The one model, `Matrix`: its values, templates, rules and TOML form."""
