"""The requests that clients send to the keeper, and the views that they get back."""
