"""The families of functions in `npx.random`."""
