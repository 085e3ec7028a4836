package githistory

import "encoding/binary"

// applyDelta builds an object from its base and the instructions that gitformat-pack(5) describes.
func applyDelta(base, delta []byte) ([]byte, error) {
	var sizes [2]uint64 // Those of the base and of the result.
	for i := range sizes {
		var length int
		if sizes[i], length = binary.Uvarint(delta); length <= 0 {
			return nil, errDamaged
		}
		delta = delta[length:]
	}
	if sizes[0] != uint64(len(base)) {
		return nil, errDamaged
	}
	if sizes[1] > maxWhole {
		return nil, errTooLarge
	}
	result := make([]byte, 0, sizes[1])
	for len(delta) > 0 {
		var part []byte
		if part, delta = nextPart(base, delta); part == nil || len(part) > cap(result)-len(result) {
			return nil, errDamaged
		}
		result = append(result, part...)
	}
	if len(result) < cap(result) {
		return nil, errDamaged
	}
	return result, nil
}

// nextPart carries out one instruction. It returns no part if that is invalid.
func nextPart(base, delta []byte) (part, rest []byte) {
	instruction, rest := delta[0], delta[1:]
	if instruction&0x80 == 0 {
		if instruction == 0 || int(instruction) > len(rest) {
			return nil, nil
		}
		return rest[:instruction], rest[instruction:]
	}
	var operands [8]byte // Four bytes of offset and three of size, of which the instruction's bits say which are given.
	for bit := range 7 {
		if instruction&(1<<bit) != 0 {
			if len(rest) == 0 {
				return nil, nil
			}
			operands[bit], rest = rest[0], rest[1:]
		}
	}
	offset, size := int64(binary.LittleEndian.Uint32(operands[:])), int64(binary.LittleEndian.Uint32(operands[4:]))
	if size == 0 {
		size = 0x10000
	}
	if offset+size > int64(len(base)) {
		return nil, nil
	}
	return base[offset : offset+size], rest
}
