package leasehold

import "errors"

// Tell them apart with errors.Is.
var (
	// ErrHeld means that someone else has the lock, and the wait has run out.
	ErrHeld = errors.New("leasehold: the lock is held")
	// ErrAlreadyDone means that the once ID is done or cancelled.
	ErrAlreadyDone = errors.New("leasehold: already done")
	// ErrAttemptsSpent means that the once ID has been granted as often as Attempts allows.
	ErrAttemptsSpent = errors.New("leasehold: the attempts are spent")
	// ErrPaused means that an operator has paused the job.
	ErrPaused = errors.New("leasehold: the job is paused")
	// ErrLost means that the lease ended before the work did.
	ErrLost = errors.New("leasehold: the lease is lost")
	// ErrUnavailable means that no server could say yes or no.
	ErrUnavailable = errors.New("leasehold: no server can answer")
	// ErrNotAllowed means that the key is missing, unknown, or lacks the role or the prefix.
	ErrNotAllowed = errors.New("leasehold: not allowed")
)

var byCode = map[string]error{
	"held":            ErrHeld,
	"already_done":    ErrAlreadyDone,
	"attempts_spent":  ErrAttemptsSpent,
	"paused":          ErrPaused,
	"lease_lost":      ErrLost,
	"unauthenticated": ErrNotAllowed,
	"forbidden":       ErrNotAllowed,
}

// Problem is a server's refusal. Get it with errors.As.
type Problem struct {
	Status  int
	Code    string
	Detail  string
	Holders []Holder
}

func (p *Problem) Error() string { return "leasehold: " + p.Detail }

// Unwrap gives the error variable for its code, if there is one.
func (p *Problem) Unwrap() error {
	if p.Status == 408 || p.Status == 429 || p.Status >= 500 {
		return ErrUnavailable
	}
	return byCode[p.Code]
}
