"""skewline labels forget: erasure by event id, and by the value of a field."""
