"""Running a job over a cohort: listing its cases, scheduling them, and summing them up."""
