// Package history keeps the states of hosts' saved folders in a store: it
// writes rounds, finds and restores points, compacts them and lets them expire.
//
// It writes format 2. The files named format1 read what the first release wrote.
//
// An epoch may name pieces of earlier ones, and a deposed holder's write or delete may land at any later time.
// These rules make that harmless:
//
//   - A holder seals a replacement, finds no fence marker, and then deletes. Its successor lists after the marker is
//     written.
//   - A planned move has no marker. The holder ends its clean-up before it gives evidence of its stop, and begins
//     none while it knows of the move (trust.MayDelete).
//   - A new epoch on the holder itself pins the history until its first round is stored. After its last seal, a
//     clean-up looks for a pin, and then for new epochs.
//   - A new epoch refers only to objects that the source's newest point, on its highest sealed base, refers to. A
//     restore to an older point uploads again what the newest lacks.
//   - A key is never written or referred to again once its delete was sent.
//   - An object goes only when no kept point of any epoch refers to it.
//   - Nothing is shared between incarnations or stores, or with format 1.
package history
