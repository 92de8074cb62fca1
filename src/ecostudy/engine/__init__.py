"""Plan, run, store and summarise simulation studies, independently of their subject."""
