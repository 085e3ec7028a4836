// Package review compares two snapshots of a repo, and applies the changed files to a third copy that is in use.
//
// Every name and byte in a fork is untrusted. So no symlink is followed, only regular files are read, and depth, number
// and size are bounded. A file counts as untouched if it has the same inode and change time on both sides: a clone
// shares them, and no process can set them.
package review
