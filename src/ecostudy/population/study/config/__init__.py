"""The factors, generating models and config keys of the Ricker study."""
