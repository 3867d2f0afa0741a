#include "ethoedge_frame.h"

static uint8_t *put(uint8_t *out, uint32_t value, int bytes) {
    for (; bytes > 0; bytes--, value >>= 8) *out++ = (uint8_t)value;
    return out;
}

static uint8_t *put_float(uint8_t *out, float value) {
    union { float real; uint32_t bits; } pun;
    pun.real = value;
    return put(out, pun.bits, 4);
}

/* Bit by bit: a table would cost a small tag 1 kB of flash. */
static uint32_t crc32(const uint8_t *data, size_t length) {
    uint32_t crc = 0xFFFFFFFFul;
    while (length--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ ((crc & 1u) ? 0xEDB88320ul : 0u);
    }
    return ~crc;
}

size_t ee_encode(ee_tag *tag, uint64_t time_us, const int16_t *samples, uint8_t count, uint8_t flags,
                 uint8_t *out, size_t capacity) {
    size_t id_length = 0, values = 0;
    while (id_length <= EE_MAX_ID && tag->id[id_length]) id_length++;
    for (int axis = 0; axis < 6; axis++) values += ((tag->axes >> axis) & 1) ? count : 0u;
    if (id_length == 0 || id_length > EE_MAX_ID || tag->axes == 0 || tag->axes > 0x3F || flags > 3) return 0;
    if (capacity < 36 + id_length + 2 * values + 4) return 0;

    uint8_t *at = put(out, 0x010EE7ul, 3);
    *at++ = flags;
    *at++ = count;
    *at++ = tag->axes;
    at = put_float(at, tag->rate_hz);
    at = put_float(at, tag->g_per_count);
    at = put_float(at, tag->dps_per_count);
    at = put(at, tag->sequence++, 2);
    at = put(at, (uint32_t)time_us, 4);
    at = put(at, (uint32_t)(time_us >> 32), 4);
    at = put_float(at, tag->speed_mps);
    at = put(at, tag->battery_mv, 2);
    *at++ = (uint8_t)tag->rssi_dbm;
    *at++ = (uint8_t)id_length;
    for (size_t i = 0; i < id_length; i++) *at++ = (uint8_t)tag->id[i];
    for (size_t i = 0; i < values; i++) at = put(at, (uint16_t)samples[i], 2);
    at = put(at, crc32(out, (size_t)(at - out)), 4);
    tag->speed_mps = EE_NO_SPEED;
    return (size_t)(at - out);
}
