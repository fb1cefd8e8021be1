head: auto
