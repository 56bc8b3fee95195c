package watch

import "time"

// A hundred files then make a backlog.
func init() { minWindow, maxJobs = 16, 16 }

// Impatient shortens the waits for a share. It is for a test that has its process to itself.
func Impatient() { hangAfter, stopGrace = 2*time.Second, time.Second }
