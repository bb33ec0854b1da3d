package pressure

import "time"

const (
	maxReserve = 512 << 20
	// FullBelow is the free space below which not even a small round can be counted on.
	FullBelow = 1 << 20
	// fastestFill is the bytes per millisecond that the pace of polling allows for.
	fastestFill = 2 << 20
	// The pause between two looks at the free space lies between these.
	shortestPause, longestPause = 10 * time.Millisecond, time.Second
	// costOfGrowth is how many bytes of disk one byte of a host's growth may account for: it is also in the spool and in the store's rounds.
	costOfGrowth = 6
	// InodeWeight is the bytes that one inode counts as, so that the rules for space also serve for inodes.
	InodeWeight = 4 << 10
	// plentyOfInodes stands in for a count that is larger, or that the filesystem does not have.
	plentyOfInodes = 1 << 40
)

// Disk is the filesystem of a node's hosts at one moment, in bytes.
type Disk struct {
	Free int64
	// Reserve is kept for Raft and for saving.
	Reserve int64
	// Inodes is set if the bytes stand for inodes, each of InodeWeight.
	Inodes bool
}

// NewDisk works out the reserve. It lies well below minFree, so that sleepers are evicted before any host is stopped.
func NewDisk(size, free, minFree int64) Disk {
	return Disk{Free: free, Reserve: min(maxReserve, size/8, minFree/2)}
}

// NewInodes is NewDisk for the inodes. A filesystem that makes them as it needs them has a total of zero.
func NewInodes(total, free uint64, minFree int64) Disk {
	if total == 0 {
		total, free = plentyOfInodes, plentyOfInodes
	}
	d := NewDisk(int64(min(total, plentyOfInodes))*InodeWeight, int64(min(free, plentyOfInodes))*InodeWeight, minFree)
	d.Inodes = true
	return d
}

// Short reports whether the reserve is being used.
func (d Disk) Short() bool { return d.Free < d.Reserve }

// Low reports whether what is kept only in case it is wanted should go.
func (d Disk) Low() bool { return d.Free < d.LowLevel() }

// LowLevel is the free space below which the disk is Low.
func (d Disk) LowLevel() int64 { return 2 * d.Reserve }

// WakeLevel is the free space at which a host that filled the disk may wake again.
func (d Disk) WakeLevel() int64 { return d.Reserve * 3 / 2 }

// Floor is the free space that a large round or a fetch must leave. A host that is blamed leaves more, for its neighbours' sake.
func (d Disk) Floor(blamed bool) int64 {
	if blamed {
		return d.Reserve * 3 / 4
	}
	return d.Reserve / 2
}

// Step is how much more a disk that is short must lose before the cause is looked for again.
func (d Disk) Step() int64 { return d.Reserve / 4 }

// Pause is how long the free space may go unwatched.
func (d Disk) Pause() time.Duration {
	millis := min((d.Free-d.Reserve)/fastestFill, longestPause.Milliseconds())
	return max(time.Duration(millis)*time.Millisecond, shortestPause)
}

// Growth is how one awake host and the disk have changed over one span of time.
type Growth struct {
	// Grown is what the host has added, and Lost is the fall in free space.
	Grown, Lost int64
}

// Cause returns the index of the host that has grown most. It finds none if
// that growth is slight, or if the hosts together explain too little of what the disk has lost.
func (d Disk) Cause(hosts []Growth) (index int, found bool) {
	var total int64
	var most Growth
	for i, host := range hosts {
		total += max(host.Grown, 0)
		if host.Grown > most.Grown {
			index, most = i, host
		}
	}
	if d.Conclusive(most) {
		return index, true
	}
	return index, most.Grown >= max(d.Reserve/16, FullBelow) && total >= most.Lost/costOfGrowth
}

// Conclusive reports whether a host is the cause whatever the others have done, so that they need not be measured.
func (d Disk) Conclusive(host Growth) bool {
	// Counting all of a host's files can take longer than the reserve of inodes lasts.
	return host.Grown >= d.Excessive() && (d.Inodes || host.Grown > host.Lost/2)
}

// Excessive is the least growth that can be conclusive.
func (d Disk) Excessive() int64 { return max(d.Reserve, FullBelow) }

// Unsaved is what is known of a stop whose changes do not fit on the disk.
type Unsaved struct {
	// Blamed is set if the node stopped the host for its use of the disk.
	Blamed bool
	// Stopped and Deleted say what the operator has asked for.
	Stopped, Deleted bool
}

// Fate is what a stop does with changes that do not fit.
type Fate string

// The fates.
const (
	// Retry leaves the stop unproven until there is room.
	Retry Fate = "retry"
	// SetAside keeps the folder for the operator. The host goes on from the store.
	SetAside Fate = "set-aside"
	// Drop removes the folder.
	Drop Fate = "drop"
)

// Fate gives up on the changes only if waiting for room would harm the neighbours or defy the operator.
func (u Unsaved) Fate() Fate {
	switch {
	case u.Deleted:
		return Drop
	case u.Blamed, u.Stopped:
		return SetAside
	}
	return Retry
}
