"""The model of dispatch. Pure, and free of wording."""
