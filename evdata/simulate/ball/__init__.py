"""Table tennis rallies before two event cameras and two frame cameras, with the truth."""
