"""Static evaluation: what a mapping costs, without computing a tensor value."""
