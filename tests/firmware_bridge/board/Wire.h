// As much of an Arduino and an MPU-6050 as collar.ino uses, on a clock that only the program moves.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>

#define WIRE_HAS_TIMEOUT
enum { LOW, HIGH, OUTPUT, INPUT_PULLUP, SDA, SCL };

inline uint64_t now_us = 0;
inline std::string glitch;  // what is wrong with the bus now
inline int pulses_to_free = 0;
inline uint8_t registers[256];
inline uint64_t woke_us = 0;

inline uint32_t micros() { return (uint32_t)now_us; }
inline void delayMicroseconds(uint32_t us) { now_us += us; }
inline void delay(uint32_t ms) { now_us += 1000 * ms; }
inline int digitalRead(int) { return pulses_to_free ? LOW : HIGH; }
inline void digitalWrite(int, int) {}

inline void resetSensor() {
  memset(registers, 0, sizeof registers);
  registers[0x6B] = 0x40;  // asleep
}

struct MockWire {
  bool begun = false;
  uint32_t timeout_us = 0;
  uint8_t reg = 0;
  std::deque<uint8_t> written, answer;

  void begin() { begun = true; }
  void end() { begun = false; }
  void setWireTimeout(uint32_t us, bool) { timeout_us = us; }
  void beginTransmission(uint8_t) { written.clear(); }
  void write(uint8_t byte) { written.push_back(byte); }

  uint8_t endTransmission(bool = true) {
    now_us += 200;
    if (pulses_to_free) {
      if (!timeout_us) exit(0);  // The real one would never return.
      now_us += timeout_us;
      return 5;
    }
    if (!begun || glitch == "no answer") return 2;
    reg = written[0];
    if (written.size() == 2) {
      if (reg == 0x6B && registers[reg] & 0x40) woke_us = now_us;
      registers[reg] = written[1];
    }
    return 0;
  }

  // ax is the time in milliseconds, ay is 0 and az is 1 g.
  uint8_t requestFrom(uint8_t, uint8_t bytes) {
    bool measures = !(registers[0x6B] & 0x40) && now_us > woke_us + 30000;
    int16_t axes[] = {(int16_t)(now_us / 1000 % 30000), 0, (int16_t)(16384 >> (registers[0x1C] >> 3))};
    for (int at = 0; at < 6; at++) registers[0x3B + at] = measures ? axes[at / 2] >> (at % 2 ? 0 : 8) : 0;
    answer.assign(registers + reg, registers + reg + bytes);
    if (bytes > 1 && glitch == "short read") answer.resize(3);
    if (bytes > 1 && glitch == "all ones") answer.assign(bytes, 0xFF);
    now_us += 100 * bytes;
    return answer.size();
  }

  int read() {
    if (answer.empty()) return -1;
    int byte = answer.front();
    answer.pop_front();
    return byte;
  }
};
inline MockWire Wire;

inline void pinMode(int pin, int mode) {
  if (pin == SCL && mode == OUTPUT && !Wire.begun && pulses_to_free) pulses_to_free--;
}

struct MockSerial {
  void begin(long) {}
  void write(const uint8_t *bytes, size_t length) { fwrite(bytes, 1, length, stdout); }
};
inline MockSerial Serial;
