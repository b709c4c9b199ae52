"""What `stmap/Mapping-v0` shows and does. Saved policies read these features, so their values never change."""
