package anonymize

import "bytes"

// inArray replaces the elements of an array as PostgreSQL prints it, such as {a,"b c",NULL} or [0:1]={{1},{2}}.
func inArray(replace Replacer) Replacer {
	return func(dst, array []byte) (_ []byte, err error) {
		start := max(0, bytes.IndexByte(array, '{'))
		dst = append(dst, array[:start]...)
		var element, replaced []byte
		for rest := array[start:]; len(rest) > 0; {
			switch end := bytes.IndexAny(rest, "{},"); {
			case rest[0] == '"':
				for element, rest = element[:0], rest[1:]; len(rest) > 0 && rest[0] != '"'; rest = rest[1:] {
					if rest[0] == '\\' && len(rest) > 1 {
						rest = rest[1:]
					}
					element = append(element, rest[0])
				}
				rest = rest[min(1, len(rest)):]
			case end == 0 || end > 0 && string(rest[:end]) == "NULL":
				dst, rest = append(dst, rest[:max(end, 1)]...), rest[max(end, 1):]
				continue
			case end < 0:
				element, rest = append(element[:0], rest...), nil
			default:
				element, rest = append(element[:0], rest[:end]...), rest[end:]
			}
			if replaced, err = replace(replaced[:0], element); err != nil {
				return nil, err
			}
			dst = append(dst, '"')
			for _, b := range replaced {
				if b == '"' || b == '\\' {
					dst = append(dst, '\\')
				}
				dst = append(dst, b)
			}
			dst = append(dst, '"')
		}
		return dst, nil
	}
}
