"""The passes, which the manual calls modules. Each is a function of a `Search` that improves one kind of decision."""
