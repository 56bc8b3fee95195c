// Package drive stores a node's messages for one peer on a removable drive.
//
// edged-drive/FOLDER holds what one node wrote for another. The folder's key is the SHA-256 of
// "edged drive v1" and the writer's and the reader's IDs, and its name is a MAC under that key. It
// holds the item "key", an item fNAME for each transfer, and an item rNAME for each answer. An item
// is cut into parts of about 1 GiB, which end in .000, .001 and so on.
//
// A part is the line "edged drive v1" and then records. A record is a 4-byte length and a Message
// that is wrapped under the folder's key. Its label is that line, the item's name, a space and the
// record's number. An empty message ends the item.
package drive
