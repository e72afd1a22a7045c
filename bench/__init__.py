"""Times Pliant against its rivals. Run it with `./dev bench`."""
