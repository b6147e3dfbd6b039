"""What `keepgain init` writes, for each kind of study."""
