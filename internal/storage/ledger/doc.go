// Package ledger keeps hosts' usage in a store. Nodes write numbered batches, and a fold merges those
// into tables that are sorted by host. The newest index names the tables and the batches that they contain.
//
// These rules keep the sums right:
//
//   - A writer numbers its batches from 1, and sends one again, under the same key, until it is stored. Only then
//     does it send the next.
//   - A batch at or below its writer's number in the index is ignored, so one that lands again after its fold counts
//     once.
//   - A fold writes its marker, and then looks for the index to build on. It writes its own index, finds no higher
//     marker, and only then deletes. So of two folds at once, the lower deletes nothing that the higher lacks.
//   - A report lists the batches before it looks for the index. A table stays for an hour after it was merged into
//     another.
package ledger
