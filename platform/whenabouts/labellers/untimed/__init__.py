"""Labels the rows that name a sentence and give no time, a video at a time. docs/mixed.md has the equations."""
