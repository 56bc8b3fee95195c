package queue

import (
	"slices"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/delivery"
)

// Late takes an answer that no attempt was waiting for.
func (q *Queue) Late(answer *delivery.Late) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line(answer.Peer)
	j := l.transfers[answer.Transfer]
	if j == nil || len(j.answers) == maxAnswers {
		return
	}
	j.answers = append(j.answers, answer)
	if j.busy == nil && j.hasAnswer() {
		l.push(j, answered)
		q.dispatch(l)
	}
}

// Auditing reports whether any of a peer's late answers has yet to be acted on.
func (q *Queue) Auditing(peer identity.ID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l, blocked := q.line(peer), q.maySend(peer) != nil
	for _, j := range l.transfers {
		if j != nil && len(j.answers) > 0 && !blocked {
			return true
		}
	}
	return l.auditing > 0 || q.ctx.Err() != nil
}

// hasAnswer drops the late answers that are stale or forged, and reports
// whether any is left.
func (j *Job) hasAnswer() bool {
	t := j.transfer()
	j.answers = slices.DeleteFunc(j.answers, func(a *delivery.Late) bool { return !a.Concerns(&t, j.saved.Relayed) })
	return len(j.answers) > 0
}
