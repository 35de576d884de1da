"""What labctl keeps on a control-plane host: the journal, the backups and the lock."""
