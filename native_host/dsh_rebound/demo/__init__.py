"""A throwaway real DSH with a scripted model, for the demo, tests and benchmark."""
