package rollout

import (
	"fmt"
	"slices"
	"time"
)

// A Command is something that a person asks of the newest of revisions. It returns that one's next State.
type Command func(revisions []Revision, now time.Time) (State, error)

// Pause admits no further instance.
func Pause(revisions []Revision, _ time.Time) (State, error) {
	newest := revisions[0]
	if newest.Standing() != Staged {
		return State{}, fmt.Errorf("%s is not being rolled out in waves", newest.Name)
	}
	newest.Phase = Paused
	return newest.State, nil
}

// Resume goes on after a pause, a halt or an undo, and gives the wave its full time again.
func Resume(revisions []Revision, now time.Time) (State, error) {
	newest := revisions[0]
	switch newest.Phase {
	case Undone:
		newest.Prunes, newest.Pruning, newest.Released = "", 0, 0
	case Paused, Halted:
	default:
		return State{}, fmt.Errorf("%s is not paused, halted or undone", newest.Name)
	}
	newest.Phase, newest.Since, newest.Message = Progressing, now.Truncate(time.Second), ""
	return newest.State, nil
}

// Undo takes every instance that is not pinned back to the last revision that all of them had.
func Undo(revisions []Revision, _ time.Time) (State, error) {
	newest, earlier := revisions[0], LineOf(revisions[1:])
	switch {
	case newest.Phase == Undone:
		return State{}, fmt.Errorf("%s is already undone; to go further back, apply the older definition", newest.Name)
	case len(earlier) == 0 || earlier[earlier.Stable()].Standing != Stable:
		return State{}, fmt.Errorf("there is no earlier revision than %s to go back to", newest.Name)
	}
	// Taking back an unfinished rollout deletes only what that made, unless an earlier revision's prunes are still held.
	held := slices.ContainsFunc(revisions[:earlier.Stable()+2], func(r Revision) bool { return r.Prunes == Held })
	if newest.Prunes, newest.Pruning, newest.Released = "", 0, 0; newest.Standing() == Staged && !held {
		newest.Prunes = Confirmed
	}
	newest.Phase, newest.Message = Undone, ""
	return newest.State, nil
}

// Confirm lets the prunes go ahead that the brake holds.
func Confirm(revisions []Revision, _ time.Time) (State, error) {
	newest := revisions[0]
	if newest.Prunes != Held {
		return State{}, fmt.Errorf("no prunes of %s are held", newest.Name)
	}
	newest.Prunes = Confirmed
	return newest.State, nil
}
