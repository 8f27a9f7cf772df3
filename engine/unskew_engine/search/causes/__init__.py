"""Find subgroups of training rows whose data stands out. Start reading at `finder.py`."""
