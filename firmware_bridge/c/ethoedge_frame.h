/* Encoder for ethoedge's `framed` serial protocol. C99, no allocation, no library calls. */
#ifndef ETHOEDGE_FRAME_H
#define ETHOEDGE_FRAME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EE_ACCELERATION 0x07 /* ax, ay, az */
#define EE_ROTATION 0x38     /* gx, gy, gz */
#define EE_BURST_END 0x01    /* No samples follow for a while. */
#define EE_UTC_TIME 0x02     /* time_us counts from 1970, not from boot. */
#define EE_NO_SPEED (-1.0f)
#define EE_MAX_ID 32

/* A buffer of this size holds any frame of `samples` samples on `axes` axes. */
#define EE_FRAME_BYTES(samples, axes) (36 + EE_MAX_ID + 2 * (samples) * (axes) + 4)

typedef struct {
    const char *id; /* 1 to EE_MAX_ID bytes of printable UTF-8 */
    uint8_t axes;
    float rate_hz;
    float g_per_count;
    float dps_per_count;
    float speed_mps;     /* a new GPS fix, sent once; otherwise EE_NO_SPEED */
    uint16_t battery_mv; /* 0 when unknown */
    int8_t rssi_dbm;     /* 0 when unknown */
    uint16_t sequence;   /* advanced by ee_encode */
} ee_tag;

/* Writes one frame of `count` interleaved samples, the first taken at `time_us`.
 * Returns its length, or 0 if the tag is invalid or `capacity` is too small. */
size_t ee_encode(ee_tag *tag, uint64_t time_us, const int16_t *samples, uint8_t count, uint8_t flags,
                 uint8_t *out, size_t capacity);

#ifdef __cplusplus
}
#endif
#endif
