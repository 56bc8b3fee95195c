package entropy

// Len counts the bytes written so far. Finish adds up to eight more.
func (e *BitEncoder) Len() int { return len(e.out) }
