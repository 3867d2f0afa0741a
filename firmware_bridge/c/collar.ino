// An MPU-6050 collar that speaks `framed`. Put ethoedge_frame.c and .h beside this sketch.
#include <Wire.h>

#include "ethoedge_frame.h"

const uint8_t MPU = 0x68, POWER = 0x6B, LOW_PASS = 0x1A, ACCEL_RANGE = 0x1C, ACCEL_DATA = 0x3B;
const uint8_t RATE_HZ = 25, SAMPLES = 12;
const uint32_t PERIOD_US = 1000000UL / RATE_HZ;

ee_tag tag = {"collar-1", EE_ACCELERATION, RATE_HZ, 8.0f / 32768, 0, EE_NO_SPEED, 0, 0, 0};
int16_t samples[SAMPLES * 3];
uint8_t frame[EE_FRAME_BYTES(SAMPLES, 3)];
uint8_t count = 0;
uint64_t due_us, first_us;  // 64 bits, because micros() wraps every 72 minutes

void configure(uint8_t reg, uint8_t value) {
  Wire.beginTransmission(MPU);
  Wire.write(reg);
  Wire.write(value);
  Wire.endTransmission();
}

bool readSample(int16_t *axes) {
  Wire.beginTransmission(MPU);
  Wire.write(ACCEL_DATA);
  if (Wire.endTransmission(false) != 0 || Wire.requestFrom(MPU, (uint8_t)6) != 6) return false;
  for (int axis = 0; axis < 3; axis++) {
    uint16_t high = Wire.read();
    axes[axis] = (int16_t)(high << 8 | Wire.read());
  }
  return true;
}

void setup() {
  Serial.begin(115200);
  Wire.begin();
  configure(POWER, 0);
  configure(LOW_PASS, 5);        // 10 Hz, below half the sample rate
  configure(ACCEL_RANGE, 0x10);  // 8 g
  due_us = micros();
}

void loop() {
  if ((int32_t)(micros() - (uint32_t)due_us) < 0) return;
  if (count == 0) first_us = due_us;
  due_us += PERIOD_US;
  bool read = readSample(samples + 3 * count);
  count += read;
  if (count == SAMPLES || (!read && count > 0)) {
    Serial.write(frame, ee_encode(&tag, first_us, samples, count, read ? 0 : EE_BURST_END, frame, sizeof frame));
    count = 0;
  }
}
