package watch

// A hundred files then make a backlog.
func init() { minWindow, maxJobs = 16, 16 }
