"""Read and write models, and work out facts about their graphs."""
