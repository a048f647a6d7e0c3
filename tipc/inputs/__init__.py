"""The files whose content decides a job's result: those that `inputs` lists, and those that its command names."""
