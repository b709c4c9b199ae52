"""Flow modules: each is a function of a `Search` that improves one kind of decision."""
