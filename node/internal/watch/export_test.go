package watch

import "time"

// A hundred files then make a backlog.
func init() { minWindow, maxJobs = 16, 16 }

// ShortPages makes a hundred files a long checklist. It is for a test that does not run in parallel.
func ShortPages() (restore func()) {
	page, end := marksPerPage, marksAtEnd
	marksPerPage, marksAtEnd = 20, 2
	return func() { marksPerPage, marksAtEnd = page, end }
}

// Impatient shortens the waits for a share. It is for a test that has its process to itself.
func Impatient() { hangAfter, stopGrace = 2*time.Second, time.Second }
